import { IsNotEmpty, IsString } from 'class-validator';

/** Something to tell a customer. */
export class Notice {
  /** Notices with the same id are sent once on each channel. */
  @IsString()
  @IsNotEmpty()
  id!: string;

  @IsString()
  @IsNotEmpty()
  customer!: string;

  @IsString()
  text!: string;
}
